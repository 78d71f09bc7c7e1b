from tensorly.decomposition import non_negative_parafac


def nncp(counts, rank, mask, steps=500):
    """Non-negative CP by least squares, on the entries that it is told to trust."""
    return non_negative_parafac(counts, rank, steps, init="random", mask=mask)
