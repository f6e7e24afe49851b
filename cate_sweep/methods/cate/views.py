"""CATE's two views of DE features (Eq. 1-7)."""

import numpy as np
import pywt
import torch
from torch import Tensor, nn

PERTURBATION = 0.1  # standard deviation of the factors in Eq. 5-6


def noise_scale(x: Tensor, cap: Tensor, gain: Tensor) -> Tensor:
    """Returns the standard deviation of the NERM view's noise, which follows the batch's magnitude (Eq. 1-2)."""
    return torch.minimum(cap, gain * x.abs().mean() + 1e-8)


class WaveletView(nn.Module):
    """The WTRM view (Eq. 4-7). One level of a wavelet transform is linear, so it is two small matrices each way."""

    to_approximation: Tensor
    to_detail: Tensor
    from_approximation: Tensor
    from_detail: Tensor

    def __init__(self, n_bands: int, wavelet: str) -> None:
        super().__init__()
        approximation, detail = pywt.dwt(np.eye(n_bands), wavelet)
        units = np.eye(approximation.shape[1])
        matrices = {
            "to_approximation": approximation,
            "to_detail": detail,
            "from_approximation": pywt.idwt(units, None, wavelet)[:, :n_bands],
            "from_detail": pywt.idwt(None, units, wavelet)[:, :n_bands],
        }
        for name, matrix in matrices.items():
            self.register_buffer(name, torch.tensor(matrix.T).contiguous(), persistent=False)

    def forward(self, x: Tensor, mask_prob: Tensor, keep_unmasked: Tensor) -> Tensor:
        """Returns `x` after randomly scaling its wavelet coefficients along the bands.

        A detail coefficient that no mask selects is kept if `keep_unmasked` is 1, and set to zero if it is 0.
        """
        bands = x.flatten(0, -2).T  # a row for each band: long rows multiply several times faster than short ones
        approximation, detail = self.to_approximation @ bands, self.to_detail @ bands

        def mask(probability: Tensor) -> Tensor:
            return (torch.rand_like(detail) < probability).to(x.dtype)

        masked, suppressed, enhanced = mask(mask_prob / 2), mask(mask_prob), mask(mask_prob / 2)
        approximation_gain = 1 + masked * PERTURBATION * torch.randn_like(approximation)
        detail_gain = 0.5 * suppressed + enhanced * (1 + PERTURBATION * torch.randn_like(detail))
        detail_gain = detail_gain + keep_unmasked * (1 - suppressed) * (1 - enhanced)
        bands = self.from_approximation @ (approximation * approximation_gain) + self.from_detail @ (
            detail * detail_gain
        )
        return bands.T.reshape(x.shape)
