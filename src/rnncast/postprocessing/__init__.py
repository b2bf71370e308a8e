"""Post-processing of per-step forecasts: hierarchies, temporal aggregates and sample paths.

request               validated prediction options
requested             the pipeline that applies them, and its output columns
hierarchy             the summing matrix and the history of totals; uses subtotals
backtest_residuals    rolling-origin errors from common cutoffs, for the next two modules
reconcile             shrinkage of bottom-level forecasts toward forecasts of their totals
aggregate_quantiles   predictive distributions of totals
temporal_aggregation  the steps of every output row, and their sum, mean, extremum or last value
distribution          CDF, clipping and shifting of quantile forecasts
dependence            error correlation across steps and series; sampling draws from it
forecast_evaluation   rows paired with actual values; stored builds them from a forecast table
"""
