"""Camera images and top views of any scene, drawn on the CPU."""
