# Kithface on KubeRay 1.6 or later. docs/deployment.md has the steps, and what the Secrets
# `kithface` and `kithface-ray` must hold. Replace the images with your builds of infra/Dockerfile.
apiVersion: v1
kind: ConfigMap
metadata: { name: kithface }
data:
  KITHFACE_RAY_ADDRESS: auto
  KITHFACE_API_REPLICAS: "2"
  KITHFACE_ENCODER_CPUS: "2"
  KITHFACE_ENCODER_REPLICAS: "16"
  KITHFACE_TRAINING_GPUS: "2"
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: { name: kithface }
spec:
  accessModes: [ReadWriteOnce]
  resources: { requests: { storage: 20Gi } }
---
apiVersion: v1
kind: Service
metadata: { name: kithface }
spec:
  selector: { ray.io/cluster: kithface, ray.io/node-type: head }
  ports: [{ name: api, port: 8470 }]
---
# Only the API is open to other pods.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: kithface }
spec:
  podSelector: { matchLabels: { ray.io/cluster: kithface } }
  policyTypes: [Ingress]
  ingress:
    - from: [{ podSelector: { matchLabels: { ray.io/cluster: kithface } } }]
    - ports: [{ port: 8470 }]
---
apiVersion: ray.io/v1
kind: RayCluster
metadata: { name: kithface }
spec:
  rayVersion: "2.61.0"
  authOptions: { mode: token, secretName: kithface-ray }
  enableInTreeAutoscaling: true
  autoscalerOptions: { version: v2, idleTimeoutSeconds: 600 }
  headGroupSpec:
    rayStartParams: { num-cpus: "0" }
    template:
      spec:
        shareProcessNamespace: true # commands look for the service's process
        securityContext: &user { runAsNonRoot: true, runAsUser: 57439, fsGroup: 57439 }
        containers:
          - name: ray-head
            image: kithface:cpu
            envFrom: &settings
              - configMapRef: { name: kithface }
              - secretRef: { name: kithface }
            resources: &head { limits: { cpu: "2", memory: 8Gi } }
            volumeMounts: &shared
              - { name: data, mountPath: /data }
              - { name: ray-logs, mountPath: /tmp/ray }
              - { name: shared-mem, mountPath: /dev/shm }
          - name: kithface
            image: kithface:cpu
            command: [kithface-serve]
            envFrom: *settings
            env:
              - { name: RAY_AUTH_MODE, value: token }
              - name: RAY_AUTH_TOKEN
                valueFrom: { secretKeyRef: { name: kithface-ray, key: auth_token } }
            resources: *head
            volumeMounts: *shared
        volumes:
          - { name: data, persistentVolumeClaim: { claimName: kithface } }
          - { name: ray-logs, emptyDir: {} }
          - { name: shared-mem, emptyDir: { medium: Memory } }
  workerGroupSpecs:
    - groupName: cpu
      minReplicas: 1
      maxReplicas: 8
      rayStartParams: {}
      template:
        spec:
          securityContext: *user
          containers:
            - name: ray-worker
              image: kithface:cpu
              envFrom: *settings
              resources: { limits: { cpu: "4", memory: 12Gi } }
    - groupName: gpu
      minReplicas: 0
      maxReplicas: 4
      rayStartParams: {}
      template:
        spec:
          securityContext: *user
          tolerations: [{ key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }]
          containers:
            - name: ray-worker
              image: kithface:cuda
              envFrom: *settings
              resources: { limits: { cpu: "8", memory: 48Gi, nvidia.com/gpu: "1" } }
