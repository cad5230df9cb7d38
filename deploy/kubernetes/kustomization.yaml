# `kubectl apply -k deploy/kubernetes`. docs/hosts.md has the steps before and after.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [coordinator.yaml, nodes.yaml]

images:
  - name: bitlogit
    newName: registry.example/bitlogit # wherever you pushed the image
    newTag: 0.2.0

# The number of nodes is written once, as `completions` in nodes.yaml.
replacements:
  - source: {kind: Job, name: bitlogit-node, fieldPath: spec.completions}
    targets:
      - select: {kind: Job, name: bitlogit-node}
        fieldPaths: [spec.parallelism]
      - select: {kind: Job, name: bitlogit-coordinator}
        fieldPaths: [spec.template.spec.containers.0.args.1]
        options: {delimiter: "=", index: 1}

patches:
  - {path: unprivileged.yaml, target: {kind: Job}}
