# The container hooks call the API server. Its addresses differ between clusters and change in managed
# ones, and on Cilium an ipBlock misses one that runs on a node. So this goes by its ports: 443 in the
# clouds, 6443 with kubeadm, k3s and OpenShift, and 16443 with MicroK8s. No pod of Knative's listens on these.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: startline-api-server
  namespace: startline-runners
spec:
  podSelector:
    matchExpressions: [{key: startline.dev/pool, operator: Exists}]
  policyTypes: [Egress]
  egress:
    - ports:
        - {protocol: TCP, port: 443}
        - {protocol: TCP, port: 6443}
        - {protocol: TCP, port: 16443}
