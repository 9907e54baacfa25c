"""Users' readings, labels and frames, checked and put in plain forms. It knows no model."""
