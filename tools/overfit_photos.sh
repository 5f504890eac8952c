#!/usr/bin/env bash
# Trains each nuScenes config on every photographed keyframe, from the images alone, and scores it
# on the same ones. With a handful of photos, this shows that pixels reach the plan, and no more.
#
#     tools/overfit_photos.sh DATASET RUNS
set -euo pipefail
for head in act diffusion; do
    sampling=()
    if [ "$head" = diffusion ]; then sampling=(--model.head.sampler ddim); fi
    drivepolicy fit --config "nuscenes_$head" --data.path "$1" --trainer.default_root_dir "$2/$head" \
        --data.train_split all --data.val_split null --data.workers 0 "${sampling[@]}" \
        --data.jittered 0 --data.turned 0 \
        --model.encoder.frames 1 --model.encoder.ego_state false --trainer.max_epochs 150
    drivepolicy eval "$2/$head/policy.safetensors" --data "$1" --split all
done
