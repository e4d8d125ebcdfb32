# Add this file to train on the machine's GPUs.
services:
  kithface:
    image: kithface:cuda
    build: { args: { DEVICE: cuda } }
    gpus: all
