"""Synthetic intraday series that depend on weather and human activity: loads, flows, sensors.

The amplitude and shape of their daily profile vary with smooth latent processes that last for days.
"""

from typing import NamedTuple

import numpy as np

from pretraining.generator import seasonality
from pretraining.generator.frequencies import DAY_SECONDS, FrequencyConfig
from pretraining.generator.sampler import (
    RandomSampler,
    apply_ar1_filter,
    compute_ewm,
)
from rnncast.data.ragged import Floats, Mask


class Environment(NamedTuple):
    """Latent processes [series, time] that the measurements are functions of."""

    steps_per_hour: float
    irradiance: Floats  # from 0 to about 1
    temperature: Floats  # in standard deviations of the weather process
    wind: Floats
    rain: Floats  # mostly zero
    activity: Floats  # human activity, of about unit variance


def generate_weather_driven(sampler: RandomSampler, config: FrequencyConfig, cutoff: int) -> Floats:
    """Return intraday measurements of random types, each from its series' `Environment`."""
    generators = [
        _generate_load,
        _generate_temperature,
        _generate_irradiance,
        _generate_pollution,
        _generate_trips,
        _generate_speed,
        _generate_price,
        _generate_wind,
        _generate_household_load,
    ]
    generator_indices = sampler.choice([7, 2, 1.2, 2.5, 4, 1.5, 1.5, 1, 1.3])
    assert config.step_seconds
    environment = _generate_environment(sampler, round(DAY_SECONDS / config.step_seconds))

    def generate_measurement(family: int, rows: Mask, family_sampler: RandomSampler) -> Floats:
        return generators[family](
            family_sampler,
            Environment(
                environment.steps_per_hour, *(process[rows] for process in environment[1:])
            ),
        )

    return sampler.generate_by_family(generator_indices, generate_measurement)


def generate_daily_weather_driven(
    sampler: RandomSampler, config: FrequencyConfig, cutoff: int
) -> Floats:
    """Return the intraday measurements per day: the daily mean, or the value at a fixed time."""
    steps_per_day = 4
    intraday = config._replace(step_seconds=DAY_SECONDS / steps_per_day)
    values = generate_weather_driven(
        sampler.with_length(steps_per_day * sampler.length), intraday, 0
    )
    days = values.reshape(sampler.count, -1, steps_per_day)
    return np.where(sampler.bernoulli(0.6), days.mean(axis=2), days[:, :, 2])


def _generate_environment(sampler: RandomSampler, steps_per_day: int) -> Environment:
    steps_per_hour = steps_per_day / 24
    yearly_cycle = np.sin(
        2 * np.pi * (sampler.time / (365.25 * steps_per_day) + sampler.uniform(0, 1))
    )
    weather = sampler.smoothed_ar1_process(steps_per_day * sampler.log_uniform(0.7, 3))
    weather += sampler.log_uniform(0.2, 0.9) * sampler.interpolated_ar1_process(
        steps_per_day * sampler.log_uniform(4, 20), steps_per_day
    )
    wind = sampler.smoothed_ar1_process(
        steps_per_hour * sampler.log_uniform(4, 24), sampler.heavy_tailed_noise()
    )
    clouds = sampler.smoothed_ar1_process(
        steps_per_hour * sampler.log_uniform(4, 30)
    ) - weather * sampler.uniform(0, 0.5)
    clouds += sampler.log_uniform(0.1, 0.7) * sampler.ar1_process(
        steps_per_hour * sampler.log_uniform(0.3, 2)
    )
    clouds += sampler.normal(-0.8, 0.7)
    solar_elevation = np.cos(
        (sampler.time / steps_per_hour - sampler.normal(12.5, 1)) * (np.pi / 12)
    )
    irradiance = np.maximum(
        solar_elevation + sampler.uniform(0, 0.45) * yearly_cycle, 0
    ) ** sampler.uniform(0.8, 1.5)
    irradiance *= 0.1 + 0.45 * (1 - np.tanh(clouds * sampler.log_uniform(0.5, 2)))
    heating = compute_ewm(irradiance, steps_per_hour * sampler.log_uniform(1.5, 7))
    temperature = (
        weather
        + sampler.log_uniform(0.7, 4) * yearly_cycle
        + sampler.log_uniform(1.5, 12) * (heating - 0.25)
    )
    rain = np.maximum(clouds - sampler.uniform(0.5, 1.5), 0)
    return Environment(
        steps_per_hour,
        irradiance,
        temperature - rain * sampler.log_uniform(0.1, 1),
        wind,
        rain,
        _generate_activity(sampler, steps_per_day, yearly_cycle),
    )


def _generate_activity(sampler: RandomSampler, steps_per_day: int, yearly_cycle: Floats) -> Floats:
    """Return human activity [series, time], with workday, day-off and seasonal daily profiles."""
    workday_profile = seasonality.generate_daily_profile(sampler, steps_per_day)
    random_profile = seasonality.generate_daily_profile(sampler, steps_per_day)
    # Activity starts later on a day off.
    delayed_profile = np.roll(
        workday_profile, round(steps_per_day / 24 * sampler.rng.uniform(0.5, 2.5)), axis=1
    )
    random_weight = sampler.uniform(0, 0.6)
    day_off_profile = (
        (1 - random_weight) * delayed_profile + random_weight * random_profile
    ) * sampler.log_uniform(0.4, 1.1)
    day_off_profile += day_off_profile.min(
        axis=1, keepdims=True
    ) * -0.8 + 0.8 * workday_profile.min(axis=1, keepdims=True)
    day_off_weights = seasonality.generate_days_off(sampler, steps_per_day) * np.minimum(
        sampler.log_uniform(0.2, 2.5, 0.9), 1
    )
    activity = seasonality.repeat_profile(sampler, workday_profile, steps_per_day)
    activity = activity + day_off_weights * seasonality.repeat_profile(
        sampler, day_off_profile - workday_profile, steps_per_day
    )
    drift = sampler.log_uniform(0.05, 0.5, 0.7) * sampler.interpolated_ar1_process(
        steps_per_day * sampler.log_uniform(10, 90), steps_per_day
    )
    activity += drift * seasonality.repeat_profile(
        sampler, seasonality.generate_profile(sampler, steps_per_day, (0.8, 2)), steps_per_day
    )
    # Summer and winter have different daily profiles.
    summer_difference = seasonality.repeat_profile(
        sampler,
        seasonality.generate_daily_profile(sampler, steps_per_day) - workday_profile,
        steps_per_day,
    )
    activity += sampler.log_uniform(0.1, 0.8, 0.5) * summer_difference * (1 + yearly_cycle) / 2
    weekly_profile = sampler.log_uniform(0.02, 0.15, 0.6) * seasonality.generate_profile(
        sampler, 7 * steps_per_day, (0.5, 1.2)
    )
    return activity + seasonality.repeat_profile(sampler, weekly_profile, 7 * steps_per_day)


def _generate_residual(sampler: RandomSampler, environment: Environment) -> Floats:
    """Return AR(1) noise of about unit variance, with time constants of hours and of weeks."""
    fast_noise = sampler.ar1_process(
        environment.steps_per_hour * sampler.log_uniform(1, 15), sampler.heavy_tailed_noise()
    )
    slow_noise = sampler.interpolated_ar1_process(
        environment.steps_per_hour * sampler.log_uniform(50, 1000), 12 * environment.steps_per_hour
    )
    return sampler.log_uniform(0.3, 1) * fast_noise + sampler.log_uniform(0.2, 1.5) * slow_noise


def _apply_softplus(values: Floats, softness: Floats) -> Floats:
    """Return a smooth approximation of max(`values`, 0), with a transition of width `softness`."""
    return (values + np.sqrt(values**2 + softness**2)) / 2


def _generate_load(sampler: RandomSampler, environment: Environment) -> Floats:
    """Return electricity load: activity, plus cooling and heating, minus solar generation."""
    effective_temperature = compute_ewm(
        environment.temperature, environment.steps_per_hour * sampler.log_uniform(0.3, 4)
    )
    effective_temperature += sampler.log_uniform(0.1, 0.8) * compute_ewm(
        environment.temperature, environment.steps_per_hour * sampler.log_uniform(10, 50)
    )
    effective_temperature /= np.sqrt(1 + effective_temperature.var(axis=1, keepdims=True) / 4)
    comfort_temperature, softness = sampler.normal(0, 1), sampler.log_uniform(0.5, 2)
    climate_load = sampler.log_uniform(0.02, 0.3, 0.8) * _apply_softplus(
        effective_temperature - comfort_temperature, softness
    )
    climate_load += sampler.log_uniform(0.015, 0.2, 0.75) * _apply_softplus(
        comfort_temperature - effective_temperature - sampler.uniform(0, 2), softness
    )
    activity = compute_ewm(
        environment.activity, environment.steps_per_hour * sampler.log_uniform(0.1, 1.5)
    )
    base_load = np.exp(sampler.log_uniform(0.04, 0.35) * activity)
    load = base_load + climate_load * base_load ** sampler.uniform(0, 1.5)
    noise_std = sampler.log_uniform(0.003, 0.15)
    load *= np.exp(
        noise_std
        * (
            _generate_residual(sampler, environment)
            + sampler.log_uniform(0.03, 0.6) * sampler.heavy_tailed_noise()
        )
    )
    return load - sampler.log_uniform(0.1, 3, 0.2) * environment.irradiance


def _generate_temperature(sampler: RandomSampler, environment: Environment) -> Floats:
    values = environment.temperature + sampler.log_uniform(0.03, 0.5) * _generate_residual(
        sampler, environment
    )
    values += (
        sampler.log_uniform(0.5, 6, 0.3) * environment.irradiance
        + sampler.log_uniform(0.003, 0.08) * sampler.heavy_tailed_noise()
    )
    humidity = 1 - np.logaddexp(0, values / 3 + sampler.normal(-1, 0.5)) / 3
    return np.where(sampler.bernoulli(0.2), humidity, values + sampler.log_uniform(1, 30))


def _generate_irradiance(sampler: RandomSampler, environment: Environment) -> Floats:
    return environment.irradiance * np.exp(
        sampler.log_uniform(0.01, 0.2)
        * sampler.heavy_tailed_noise()
        * (1 + 2 * environment.rain).clip(max=2)
    )


def _generate_pollution(sampler: RandomSampler, environment: Environment) -> Floats:
    dispersion = environment.wind * sampler.log_uniform(0.2, 0.7) + sampler.log_uniform(0.3, 2) * (
        environment.irradiance - 0.2
    )
    log_values = (
        sampler.log_uniform(0.1, 0.6) * environment.activity
        - dispersion
        + sampler.log_uniform(0.1, 0.5) * _generate_residual(sampler, environment)
    )
    log_values += sampler.log_uniform(0.03, 0.3) * sampler.heavy_tailed_noise()
    concentrations = np.exp(log_values.clip(-6, 4)) + sampler.log_uniform(0.05, 1.5)
    # Ozone is inversely related to the other pollutants.
    concentrations = np.where(sampler.bernoulli(0.25), 4 / (1 + concentrations), concentrations)
    return np.where(
        sampler.bernoulli(0.5),
        np.round(concentrations * sampler.log_uniform(1, 40)),
        concentrations,
    )


def _generate_trips(sampler: RandomSampler, environment: Environment) -> Floats:
    log_rates = (
        sampler.log_uniform(0.3, 1.5) * environment.activity
        - sampler.log_uniform(0.1, 2, 0.6) * environment.rain
    )
    log_rates += sampler.log_uniform(0.03, 0.3, 0.6) * 2 * np.tanh(environment.temperature / 3)
    noise = (
        _generate_residual(sampler, environment)
        + sampler.log_uniform(0.1, 1.2) * sampler.heavy_tailed_noise()
    )
    noise *= np.exp(-sampler.uniform(0, 0.4) * environment.activity.clip(-2, 2))
    bursts = sampler.random_events(
        sampler.log_uniform(0.001, 0.02, 0.4) / environment.steps_per_hour
    ) * np.exp(0.6 * sampler.white_noise())
    log_rates += apply_ar1_filter(
        bursts * sampler.log_uniform(0.3, 1.5),
        np.exp(-1 / environment.steps_per_hour / sampler.log_uniform(0.5, 5)),
    )
    rates = np.exp(np.clip(log_rates + sampler.log_uniform(0.03, 0.4) * noise, -12, 6))
    rates /= 1 + sampler.log_uniform(0.05, 0.6, 0.4) * rates  # saturation at capacity
    return sampler.rng.poisson(rates * sampler.log_uniform(1, 5000)).astype(float)


def _generate_speed(sampler: RandomSampler, environment: Environment) -> Floats:
    """Return traffic speeds or travel times: free flow, interrupted by congestion."""
    demand = (
        environment.activity
        + sampler.log_uniform(0.15, 0.7) * _generate_residual(sampler, environment)
        + environment.rain / 2
    )
    congestion = _apply_softplus(
        demand - sampler.uniform(0.8, 2.2), sampler.log_uniform(0.05, 0.5)
    ) * sampler.log_uniform(0.2, 3)
    noise = sampler.heavy_tailed_noise() * np.exp(
        -sampler.uniform(0, 0.5) * environment.activity.clip(-2, 2)
    )
    travel_time = (1 + congestion) * np.exp(sampler.log_uniform(0.01, 0.15) * noise.clip(-10, 10))
    return travel_time ** sampler.random_sign(0.35)


def _generate_price(sampler: RandomSampler, environment: Environment) -> Floats:
    net_demand = (
        sampler.log_uniform(0.4, 1) * environment.activity
        - sampler.log_uniform(0.1, 0.8) * environment.wind
    )
    net_demand += (
        sampler.log_uniform(0.2, 0.7) * _generate_residual(sampler, environment)
        - sampler.log_uniform(0.3, 3, 0.6) * environment.irradiance
    )
    net_demand += sampler.log_uniform(0.05, 0.3) * sampler.heavy_tailed_noise()
    convexity = sampler.log_uniform(0.2, 1.1)
    price = np.sinh(np.clip(convexity * net_demand, -4, 5)) / convexity + sampler.log_uniform(2, 10)
    log_fuel_cost = sampler.log_uniform(0.03, 0.3) * sampler.interpolated_ar1_process(
        500 * environment.steps_per_hour + convexity, 24 * environment.steps_per_hour
    )
    return price * np.exp(log_fuel_cost)


def _generate_wind(sampler: RandomSampler, environment: Environment) -> Floats:
    gusts = sampler.log_uniform(0.1, 0.5) * sampler.ar1_process(
        environment.steps_per_hour * sampler.log_uniform(0.3, 4), sampler.heavy_tailed_noise()
    )
    speed = (
        environment.wind
        + gusts
        + sampler.log_uniform(0.1, 1.5, 0.6) * environment.irradiance
        + sampler.normal(-0.4, 0.3)
    )
    power = np.clip(0.5 + 0.52 * np.tanh(speed * sampler.log_uniform(0.5, 1.2)), 0, 1)
    return np.where(
        sampler.bernoulli(0.6), power, _apply_softplus(speed + 1.5, sampler.log_uniform(0.3, 2))
    )


def _generate_household_load(sampler: RandomSampler, environment: Environment) -> Floats:
    """Return a small standby load plus appliances that switch on at random."""
    usage_rate = np.exp(
        sampler.log_uniform(0.3, 1.2) * environment.activity
        + sampler.log_uniform(0.1, 0.6) * _generate_residual(sampler, environment)
    )
    appliance_load = sampler.random_events(
        usage_rate * sampler.log_uniform(0.03, 0.5) / environment.steps_per_hour**0.5
    ) * np.exp(0.6 * sampler.white_noise())
    appliance_load = apply_ar1_filter(
        appliance_load, np.exp(-1 / environment.steps_per_hour / sampler.log_uniform(0.2, 1.5))
    )
    standby_load = sampler.log_uniform(0.05, 1) * np.exp(
        sampler.log_uniform(0.03, 0.3) * sampler.white_noise()
    )
    return standby_load * usage_rate ** sampler.uniform(0, 0.5) + appliance_load
