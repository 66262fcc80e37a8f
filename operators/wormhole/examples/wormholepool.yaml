# Make a key with `tsig-keygen wormhole`, let it update the zone, and store it:
#
#   kubectl create secret generic example-tsig --namespace wormhole-operator \
#     --from-literal=name=wormhole --from-literal=algorithm=hmac-sha256 --from-file=secret=./secret
apiVersion: wormhole.example.com/v1alpha1
kind: WormholePool
metadata:
  name: example
spec:
  ranges: [192.0.2.0/24, "2001:db8::/64"]
  zone: apps.example.com
  server: ns1.example.com
  ttl: 60
  secretName: example-tsig
  # For MetalLB. The operator's README has the values for Cilium and the clouds.
  attach:
    mode: LoadBalancer
    annotation: metallb.io/loadBalancerIPs
    waitForAddress: true
