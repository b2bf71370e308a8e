"""The seasonal RNN: gated linear recurrences along time and along two seasonal periods.

Series are packed end to end on one token axis. The encoder is causal, so every token is a forecast
origin. The decoder maps one query, an origin and a step, to ordered quantiles and a mean.
"""
