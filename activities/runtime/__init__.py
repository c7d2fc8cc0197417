"""What every activity gets from its worker: settings, timers, locks and stores."""
