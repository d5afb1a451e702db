"""The General Diagnostic Model: P(right) = logistic(slopes . ability + intercept).

`calibration/` estimates the items, `evidence/` judges that estimate, and `scoring/` estimates the
students. All three integrate with `quadrature.py`.
"""

from cat_sim.models.gdm.fitted import FittedGDM
from cat_sim.models.gdm.model import GDM

__all__ = ["GDM", "FittedGDM"]
