"""Response models: how an item's score depends on its logit, slopes . ability + intercept.

Each model's file has all of its formulas, and kernels reach them through `packed.py`. Those that
calibration needs are the derivatives in the item's *curve parameters*. These are its steps, one for
each score above 0, and then the logit of its lower asymptote if it has one. Each step is added to
z = slopes . ability, so the derivative in z is the sum of those in the steps.
"""
