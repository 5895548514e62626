"""`cascade`: a small model's labels stand where a test on a sample shows that they may."""
