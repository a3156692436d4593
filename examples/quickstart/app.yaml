apiVersion: apps/v1
kind: Deployment
metadata:
  name: hello
spec:
  selector:
    matchLabels:
      app: hello
  template:
    metadata:
      labels:
        app: hello
    spec:
      containers:
        - name: app
          # lab-app exists only in the lab. On a real cluster, put any image that
          # serves HTTP here, and its port below.
          image: lab-app
          ports:
            - name: http
              containerPort: 8080
          readinessProbe:
            periodSeconds: 2
            tcpSocket:
              port: http
---
apiVersion: v1
kind: Service
metadata:
  name: hello
spec:
  selector:
    app: hello
  ports:
    - name: http
      port: 80
      targetPort: http
