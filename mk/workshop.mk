# The workshop: see workshop/README.md.

lab = PYTHONPATH=workshop $(BIN)/python -m lab

.PHONY: workshop-up workshop-start workshop-run workshop-check workshop-reset workshop-down workshop-verify

workshop-up: $(INSTALLED) ## Start the workshop's own sandbox
	@$(lab) up

workshop-start: $(INSTALLED) ## Set up exercise N=1..12, keeping your edits
	@$(lab) start '$(N)'

workshop-run: $(INSTALLED) ## Restart your operator for exercise N with your edits
	@$(lab) run '$(N)'

workshop-check: $(INSTALLED) ## Say what is still wrong in exercise N
	@$(lab) check '$(N)'

workshop-reset: $(INSTALLED) ## Begin exercise N again from its starter
	@$(lab) reset '$(N)'

workshop-down: $(INSTALLED) ## Remove the workshop's sandbox, keeping your edits
	@$(lab) down

workshop-verify: $(INSTALLED) ## Show that every starter fails its checker and every solution passes
	$(BIN)/python -m pytest workshop
