"""What each part of ACT and Diffusion Policy is worth for driving. See docs/study.md."""
