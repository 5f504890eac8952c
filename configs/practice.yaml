# DAgger on all generated roads, across looks and rigs. Give it after the config of a network.
dagger:
  episodes: 64
  every: 100
  scenarios: [basic, hard, town, basic, hard, tight-town, hard, unruly-town]
  kept_rounds: 40
  latency: 0.3
  demonstrations: 1600
data:
  images: rendered
  held_scenes: 3000
  val_split: null
  textured: 0.35
  rerigged: 0.1
  dropped: 0.2
  unlit: 0.2
