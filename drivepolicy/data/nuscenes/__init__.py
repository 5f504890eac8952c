"""The nuScenes converter. It reads the JSON files itself, and needs no devkit."""
