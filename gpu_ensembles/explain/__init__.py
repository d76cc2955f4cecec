"""What each column does to a fitted model's predictions: SHAP values and importances."""
