"""The EC2 recipe, as a later release might list its Controllers."""

from ec2_volumes import snapshots, volumes

controllers = [snapshots, volumes]
