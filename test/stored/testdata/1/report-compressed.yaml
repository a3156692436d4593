apiVersion: v1
kind: ConfigMap
metadata:
  name: edge-0-report
  namespace: tailscale
  labels:
    tailscale.com/managed: 'true'
    tailscale.com/parent-resource: edge
    tailscale.com/parent-resource-type: proxygroup
    towline.dev/fleet: edge
    towline.dev/part: report
binaryData:
  report.json.gz: H4sIAAAAAAACA22RQWsCMRCF/4rM2Q3JuirNuR4KUqHYS0sP6c64hrrJNsluFfG/d7JCsWDIIWG+9/IeOUPn8fXpETT0Fgu+wBSQBlsT6DOE3jnrGtAp9DQFi8w5xcjuGx2fCRsqpKCjabsDiRSFo8RjgxgoRoqg30FJKRaVkGIU4tJopea1Noqk1go+phCTSbZeOey8dekqeihZUQqlZ6yXmQp0MKe7UKkrtahGqy74zwO1Y3gy0eeUa980hJs+J2s5lmm4HKQ9Tb7oNKFjZwMhXC7cPBh7W5hnPvYh9zhD3BvmRNz77mo/sAtWCzLLXc3WkcJwo60ppFX2PjFWynJZyFlRzrdS6nG/scTRMW0CUvhDVCHLrZxpWWk5z8i9Qi8m0dq2NhH+q/RjbBqDDBRsyu8++5S/8sLrF5o7rcLrAQAA
