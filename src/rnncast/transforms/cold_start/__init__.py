"""Cold-start forecasting: a series with a short or empty history is extended by similar series.

The inner predictor receives augmented series: the target series with the rescaled history of one
donor prepended. So no other transform handles cold starts. Donors are read only up to the forecast
origin, and are selected from the whole table, so no result depends on blocks or shards.

`donors` selects the `donor_pool` and `reference_series`. `launches` finds where a series starts,
and `cohorts` groups the targets by launch and origin. `similarity` matches them to donors by
`static_features` and by values normalised with `series_scaler`, and `scale_estimation` predicts the
scale of a new series. `donor_assignment` holds the resulting weights and scale adjustments,
`augmented_series` builds the inner predictor's panel, and `blend` combines its forecasts.
"""
