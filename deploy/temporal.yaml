# Temporal's dynamic configuration.
system.enableActivityEagerExecution: [{value: true}]
history.transferProcessorMaxPollRPS: [{value: 2000}]
matching.enableFairness: [{value: true}]
