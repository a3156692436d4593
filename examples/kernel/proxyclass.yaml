# Proxies with this class forward in the kernel. The operator's namespace must
# allow the privileged Pod Security level.
apiVersion: tailscale.com/v1alpha1
kind: ProxyClass
metadata:
  name: kernel
  annotations:
    towline.dev/datapath: kernel
spec: {}
