"""What is learned from source domains that are held out: scores, calibration and novelty."""
