"""CATE as its paper prints it, for one model. The tests hold the product against it; the peers train it."""

import math

import pywt
import torch
import torch.nn.functional as F
from torch import nn


def extractor(n_inputs, d_model):
    return nn.Sequential(
        nn.Flatten(), nn.Linear(n_inputs, d_model), nn.GELU(), nn.LayerNorm(d_model), nn.Linear(d_model, d_model)
    )


def nerm_view(x, config):
    """Eq. 1-3."""
    scale = (config.noise_gain * x.abs().mean() + 1e-8).clamp(max=config.noise_cap)
    return x + scale * torch.randn_like(x)


def perturb(approximation, detail, config):
    """Eq. 5-6."""
    mu = config.mask_prob
    m_a, m_d1, m_d2 = ((torch.rand_like(detail) < p).to(detail.dtype) for p in (mu / 2, mu, mu / 2))
    approximation = approximation * ((1 - m_a) + m_a * (1 + 0.1 * torch.randn_like(approximation)))
    factor = 0.5 * m_d1 + m_d2 * (1 + 0.1 * torch.randn_like(detail))
    if config.detail_rule == "keep":
        factor = torch.where(m_d1 + m_d2 == 0, 1, factor)
    return approximation, detail * factor


def wtrm_view(x, config):
    """Eq. 4-7, with PyWavelets."""
    coefficients = (torch.from_numpy(part) for part in pywt.dwt(x.movedim(-1, 0).cpu().numpy(), config.wavelet, axis=0))
    changed = (part.numpy() for part in perturb(*coefficients, config))
    return torch.from_numpy(pywt.idwt(*changed, config.wavelet, axis=0)[: x.shape[-1]]).movedim(0, -1).to(x.device)


def haar_view(x, config):
    """The same in PyTorch, for five bands, as a careful engineer would write it."""
    bands = x.movedim(-1, 0)
    padded = torch.cat([bands, bands[-1:]])
    even, odd = padded[0::2], padded[1::2]
    approximation, detail = perturb((even + odd) / math.sqrt(2), (even - odd) / math.sqrt(2), config)
    pairs = torch.stack([approximation + detail, approximation - detail], 1)
    return pairs.flatten(0, 1)[:-1].movedim(0, -1) / math.sqrt(2)


def pretraining_loss(network, views, config):
    """Eq. 9-14."""
    z_nerm, z_wtrm = (F.normalize(network(view).to(view.dtype)) for view in views)
    align = (z_nerm - z_wtrm).square().sum(1).mean()
    identity = torch.eye(len(z_nerm), dtype=z_nerm.dtype, device=z_nerm.device)
    style = sum(F.mse_loss(z @ z.T, identity, reduction=config.gram) for z in (z_nerm, z_wtrm))
    return config.align_weight * align + config.style_weight * style


class Encoder(nn.Module):
    """Eq. 18-20; with the feed-forward block, Eq. 21-26."""

    def __init__(self, n_inputs, config, feeds_forward):
        super().__init__()
        d = config.d_model
        self.extractor = extractor(n_inputs, d)
        self.attention = nn.MultiheadAttention(d, num_heads=8, batch_first=True)
        self.attention_norm, self.norm = nn.LayerNorm(d), nn.LayerNorm(d)
        self.feed_forward = None
        if feeds_forward:
            widen, narrow = nn.Linear(d, 4 * d, bias=False), nn.Linear(4 * d, d, bias=False)
            dropout = nn.Dropout(config.dropout)
            self.feed_forward = nn.Sequential(widen, dropout, nn.GELU(), narrow, dropout)
            self.feed_forward_norm = nn.LayerNorm(d)

    def forward(self, x):
        h = self.extractor(x)[:, None]
        h = self.attention_norm(h + 0.1 * self.attention(h, h, h, need_weights=False)[0])
        if self.feed_forward:
            h = self.feed_forward_norm(h + 0.1 * self.feed_forward(h))
        return self.norm(h.mean(1))


class Classifier(nn.Module):
    def __init__(self, n_inputs, n_classes, config):
        super().__init__()
        branches = [name for name in ("nerm", "wtrm") if config.variant != f"no_{name}"]
        self.encoders = nn.ModuleDict({name: Encoder(n_inputs, config, name == "wtrm") for name in branches})
        self.shares = [config.fusion_ratio, 1 - config.fusion_ratio] if len(branches) == 2 else [1]
        self.head = nn.Sequential(
            nn.Linear(config.d_model, config.d_hidden),
            nn.LayerNorm(config.d_hidden),
            nn.GELU(),
            nn.Dropout(config.dropout),
            nn.Linear(config.d_hidden, n_classes),
        )

    def forward(self, x):
        fused = sum(share * encoder(x) for share, encoder in zip(self.shares, self.encoders.values(), strict=True))
        return self.head(fused)
