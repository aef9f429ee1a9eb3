# Set newName to where you have pushed each image, and run `kubectl apply -k` on this folder.
# docs/kubernetes.md has the steps before that.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [rbac.yaml, scheduler.yaml, agent.yaml]
images:
  - {name: fleet-placement, newName: fleet-placement, newTag: latest}
  # Use the image and the version of your cluster's own scheduler.
  - {name: kube-scheduler, newName: kube-scheduler, newTag: v1.34.3}
