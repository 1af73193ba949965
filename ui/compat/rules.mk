$(BUILD)/obj/ui/compat/share_compare.o: ui/compat/share_timeline.html
