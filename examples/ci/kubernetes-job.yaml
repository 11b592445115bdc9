# Runs /work/tasks.csv in four pods. Supply an image with subagent and CA certificates, the secret
# `anthropic`, and a ReadWriteMany volume claim `work`. Afterwards, in any pod with that volume:
#   subagent runs merge /work/shard-*.json
# The pods share a cache on that volume. Whoever can write to it decides the answers.
apiVersion: batch/v1
kind: Job
metadata:
  name: review
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  # A restarted pod would pay again for what is not in the cache. Use `subagent resume RUN` instead.
  backoffLimitPerIndex: 0
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: subagent
          image: registry.example.com/subagent:0.1.0
          workingDir: /work
          command: [sh, -c]
          # Kubernetes counts from 0 and shards from 1. It also reads `$$` as `$`.
          args:
            - |
              shard=$$((JOB_COMPLETION_INDEX + 1))
              exec subagent parallel --file tasks.csv --read-only --shard "$shard/4" \
                --cache --cache-dir cache --max-cost 1.25 --format json > "shard-$shard.json"
          env:
            - name: SUBAGENT_HOME
              value: /work/.subagent-home
            - name: ANTHROPIC_API_KEY
              valueFrom:
                secretKeyRef: { name: anthropic, key: api-key }
          volumeMounts:
            - { name: work, mountPath: /work }
      volumes:
        - name: work
          persistentVolumeClaim: { claimName: work }
