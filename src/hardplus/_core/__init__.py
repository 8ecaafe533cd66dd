"""What a model, a target and a claim are. Together with the checker, this is the code that a proof rests on."""
