"""Generated roads, their traffic, the expert and the closed loop."""
