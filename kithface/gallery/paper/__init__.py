"""The matching rule of OSDe-SVM as published. Its modules import scikit-learn and SciPy."""
