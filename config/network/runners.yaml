# Keeps jobs away from the Broker, the functions, the rest of the cluster and the cloud's metadata
# service. It selects every pod, since the container hooks make pods without startline's labels.
# Policies add up: docs/security.md shows how to allow a mirror or a proxy.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: startline-runners
  namespace: startline-runners
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    # The resolver may be a pod, a cache on the node or a service of the cloud, so DNS may go anywhere.
    - ports:
        - {protocol: UDP, port: 53}
        - {protocol: TCP, port: 53}
    # OpenShift's resolver has another port behind its Service.
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: openshift-dns}
      ports:
        - {protocol: UDP, port: 5353}
        - {protocol: TCP, port: 5353}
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
