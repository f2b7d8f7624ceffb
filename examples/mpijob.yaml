# Four hosts of eight GPUs, placed together or not at all by KAI Scheduler, with GPUs claimed through DRA.
#   ringside fabric export FABRIC --to k8s | kubectl apply --server-side -f -
#   ringside fabric export FABRIC --to kai | kubectl apply -f -
#   kubectl apply -f mpijob.yaml
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: eight-gpus
  labels:
    kai.scheduler/queue: default-queue
spec:
  spec:
    devices:
      requests:
        - name: gpus
          exactly:
            deviceClassName: gpu.nvidia.com
            allocationMode: ExactCount
            count: 8
---
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: ringside
  labels:
    kai.scheduler/queue: default-queue
  annotations:
    kai.scheduler/topology: ringside
    kai.scheduler/topology-required-placement: fabric.topograph.run/tier-1
    kai.scheduler/topology-preferred-placement: fabric.topograph.run/tier-0
spec:
  slotsPerWorker: 8
  runPolicy:
    cleanPodPolicy: Running
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec:
          schedulerName: kai-scheduler
          containers:
            - name: launcher
              image: ringside
              # Ranks have their pods' names, which no fabric file knows, so the job measures its own.
              command: [sh, -ec]
              args:
                - |
                  mpirun --allow-run-as-root --bind-to none --map-by ppr:1:node ringside fabric probe --out /tmp/fabric.json
                  mpirun --allow-run-as-root --bind-to none -np 32 ringside train --fabric /tmp/fabric.json
    Worker:
      replicas: 4
      template:
        spec:
          schedulerName: kai-scheduler
          resourceClaims:
            - name: gpus
              resourceClaimTemplateName: eight-gpus
          containers:
            - name: worker
              image: ringside
              command: [/usr/sbin/sshd, -De]
              securityContext:
                capabilities:
                  add: [IPC_LOCK, SYS_NICE]
              resources:
                claims:
                  - name: gpus
                # Without an RDMA device, NCCL joins hosts over TCP. The resource's name is the cluster's own:
                # limits:
                #   rdma/rdma_shared_device_a: 1
              volumeMounts:
                - name: shm
                  mountPath: /dev/shm
          # NCCL takes about 33 MB of /dev/shm for each rank, and a pod has only 64 MB unless it asks.
          volumes:
            - name: shm
              emptyDir:
                medium: Memory
                sizeLimit: 1Gi
