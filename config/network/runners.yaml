# Keeps jobs away from the Broker, the functions, the rest of the cluster and the cloud's metadata
# service. It selects every pod, since the container hooks make pods without startline's labels.
# Policies add up: docs/security.md shows how to allow a mirror, a proxy or the API server.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: startline-runners
  namespace: startline-runners
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
          podSelector:
            matchLabels: {k8s-app: kube-dns}
      ports:
        - {protocol: UDP, port: 53}
        - {protocol: TCP, port: 53}
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except:
              - 10.0.0.0/8
              - 100.64.0.0/10
              - 169.254.0.0/16
              - 172.16.0.0/12
              - 192.168.0.0/16
              - 198.18.0.0/15
              - 240.0.0.0/4
        # Global unicast: neither link-local nor unique local.
        - ipBlock:
            cidr: 2000::/3
