"""AMD IL, the meeting point of all front ends: model, parser, validator and printer."""
