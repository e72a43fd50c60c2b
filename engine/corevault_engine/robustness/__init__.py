"""The TT-SVD slope, the robust SVD, input-transform defences, and screening for adversarial images."""
