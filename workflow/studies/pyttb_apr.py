import pyttb


def cp_apr(counts, rank):
    """Poisson CP by Chi and Kolda's multiplicative updates. It takes every zero as true."""
    model, _, _ = pyttb.cp_apr(pyttb.tensor(counts), rank, maxiters=200, printitn=0)
    return model
