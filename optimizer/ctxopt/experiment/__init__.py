"""What every command that runs cases shares, from the session to the verdict and the write."""
