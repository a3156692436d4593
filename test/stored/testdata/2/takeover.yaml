apiVersion: v1
kind: Secret
metadata:
  name: towline-takeover
  namespace: tailscale
  labels:
    tailscale.com/managed: 'true'
type: Opaque
data:
  record.json.gz: H4sIAAAAAAACA4WRsU7EMAyGdx7Dc3viECy3IVhYQWI5GHyJy5lL4ypxyqGq745TTggkEJvj3/5+25kgUSDMBBtQeQscCRoYMRTKsJlAsOi+Bi4wRb3zVtfxUUsimOcGJPiqRuwXAnLIDgO1MlBClWQwjp3UmqyoxaDgaQjyTh6s3+0xaVV7UvSo+B9tpJRZosnr1fr8YnW1jOEkdvxSezmaTwg397dmpamQqT1G7iibD7Rt+xS/Yy6bxS4P6H541uFk90pOjbOdAAd+/LIe14Y4cKzXeKA0sqNr56REtfwvmwxJjmwH/dNrfm5gl+RARt+C5vb0sHSgTk/JJbSUF/ulz+XOPgB/lGPzwQEAAA==
