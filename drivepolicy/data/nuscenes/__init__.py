"""The nuScenes converter. Only this package imports the devkit."""
