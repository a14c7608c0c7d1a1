"""A small convolutional model for small_cnn.gin."""

from torch import nn

from double_oracle.games.federated import custom


@custom.model
def small_cnn(input_shape, classes):
    channels, height, width = input_shape
    features = 8 * ((height - 1) // 2) * ((width - 1) // 2)
    layers = nn.Conv2d(channels, 8, 3, stride=2), nn.ReLU(), nn.Flatten()
    return nn.Sequential(*layers, nn.Linear(features, classes))
