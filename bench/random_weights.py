"""Random weights that behave like trained ones. Runs in the export environment.

Default initialization leaves biases at zero, scales at one and ConvNeXt's layer scales near zero, so that a
kernel which ignored them would still give the right answer.
"""

import torch
from torch import nn


def randomize(model: nn.Module) -> None:
    """Draws every parameter afresh, such that a layer roughly keeps the variance of its input."""
    with torch.no_grad():
        for module in model.modules():
            for name, parameter in module.named_parameters(recurse=False):
                if name.endswith("bias"):
                    parameter.normal_(0, 0.1)
                elif name == "layer_scale":
                    parameter.uniform_(0.2, 0.6)
                elif isinstance(module, nn.BatchNorm2d | nn.LayerNorm):
                    parameter.uniform_(0.6, 1.2)
                elif isinstance(module, nn.Embedding) or not name.endswith("weight"):
                    parameter.normal_(0, 0.5)
                else:
                    parameter.normal_(0, parameter[0].numel() ** -0.5)


def fit_batch_norms(model: nn.Module, batch: tuple[torch.Tensor, ...]) -> None:
    """Draws each batch norm's statistics near those of the activations that reach it.

    Statistics that are unrelated to the activations make them vanish or explode over fifty layers.
    """

    def fit(norm: nn.BatchNorm2d, arguments: tuple[torch.Tensor, ...]) -> None:
        variance, mean = torch.var_mean(arguments[0], dim=(0, 2, 3))
        # The floor keeps a nearly constant channel from magnifying its rounding errors.
        variance += 0.1 * variance.mean()
        norm.running_mean = mean + 0.1 * variance.sqrt() * torch.randn_like(mean)
        norm.running_var = variance * torch.empty_like(variance).uniform_(0.8, 1.25)

    hooks = [m.register_forward_pre_hook(fit) for m in model.modules() if isinstance(m, nn.BatchNorm2d)]
    if hooks:
        with torch.no_grad():
            model(*batch)
    for hook in hooks:
        hook.remove()
