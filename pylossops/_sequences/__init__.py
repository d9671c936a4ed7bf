"""The functions of sequences: CTC and its alignment, RNN-T, and the linear-chain CRF."""
