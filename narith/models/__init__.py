"""The equations: the arithmetic units, the Neural Turing Machine and its LSTM baseline."""

from narith.models.counting import CountingNTM
from narith.models.flat import flatten, unflatten
from narith.models.lstm import LSTM
from narith.models.ntm import NTM, TAPE, lstm_cell
from narith.models.units import (
    NAC,
    NALU,
    NAU,
    NMRU,
    NMU,
    NPU,
    NACStar,
    RealNPU,
    Unit,
    discreteness,
    iNALU,
    product,
    uniform,
)

__all__ = [
    "LSTM",
    "NAC",
    "NALU",
    "NAU",
    "NMRU",
    "NMU",
    "NPU",
    "NTM",
    "TAPE",
    "CountingNTM",
    "NACStar",
    "RealNPU",
    "Unit",
    "discreteness",
    "flatten",
    "iNALU",
    "lstm_cell",
    "product",
    "unflatten",
    "uniform",
]
