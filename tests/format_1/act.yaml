model:
  encoder:
    class_path: IpmEncoder
    init_args: {width: 8, channels: [4], cells: [8, 8]}
  head:
    class_path: ActHead
    init_args: {width: 8, heads: 2, feed_forward: 8, encoder_layers: 0, decoder_layers: 1, posterior_layers: 1, latent: 4}
  cameras: [CAM_FRONT]
  image_size: [16, 32]
  learning_rate: 0.01
data: {images: rendered, batch_size: 8, train_split: all, val_split: null}
trainer: {max_epochs: 3}
