"""The model along time. For series s at step t of day d,

    due[s, t]       whether the series is in service, and its schedule open       schedule.py
    mean[s, t]      = exposure x exp(level[s, d]) x the step's share of the day   expectation.py
    level[s, d]     = peers + calendar + covariates + three drifts + a shock      levels.py
    true[s, t]      ~ NegativeBinomial(mean[s, t]) where due, and otherwise 0     noise.py
    regime[s, t]    ~ a Markov chain: sound, outage, stuck, low, spike or late    hidden_chain.py
    recorded[s, t]  ~ what that regime makes of true[s, t]                        regimes/

`faults.py` fits the mean and the regimes in turn, `fitting.py` does so for sums of series and then
for blocks of single ones, and `listing.py` turns the regimes into events. docs/methods.md gives the
priors. They were set on simulations and on public counts of bicycles, people and cases.
"""
