# DAgger on all generated roads, across looks and rigs. Give it after the config of a network.
dagger:
  episodes: 54
  every: 100
  scenarios: [basic, hard, town, basic, hard, tight-town, basic, hard, unruly-town]
  share: 0.85
  kept_rounds: 50
  latency: 0.3
  demonstrations: 1200
data:
  images: rendered
  held_scenes: 3000
  val_split: null
  textured: 0.35
  rerigged: 0.1
  dropped: 0.3
  unlit: 0.2
