"""Your own logs: poses, a rig and folders of images."""
