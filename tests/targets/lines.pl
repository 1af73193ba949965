# Calls whose frames are easy to get wrong. Each line of input names a function to run.
use strict;
use utf8;
no warnings;

syscall(157, 0x59616d61, -1);    # prctl(PR_SET_PTRACER), to anyone
$| = 1;
our @kept;
my $size = 3_000_000;

sub keep { push @kept, "k" x $size; return "" }

sub café { keep() }
sub кафе { café() }
sub names { eval "sub " . "long" x 50 . "end { кафе() }; " . "long" x 50 . "end(); 1" or die $@ }

eval 'use feature "try"; no warnings; sub attempt { try { keep() } catch ($error) { die $error } return }';

format REPORT =
@<
keep()
.

sub report {
    open REPORT, ">", "/dev/null" or die;
    write REPORT;
}

print "ready\n";
while (my $line = <STDIN>) {
    chomp $line;
    main->can($line)->();
    print "ok\n";
}
