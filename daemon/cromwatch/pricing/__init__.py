"""Price tables, the machines that platforms provide, and the cost of an attempt."""

from cromwatch.pricing.pricer import Pricer

__all__ = ["Pricer"]
