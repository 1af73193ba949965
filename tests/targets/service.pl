# service.pl WORD...: serves 100 requests a second, by the clock, until its input ends.
# With `leak` each keeps 4,000 bytes in a variable, and with `cycles` it loses them in a cycle.
use strict;
use warnings;
use Time::HiRes qw(time);

my %words = map { $_ => 1 } @ARGV;
our @lost;

sub serve {
    my $node = {page => 'x' x (4000 + @ARGV)};    # @cycle
    $node->{self} = $node if $words{cycles};
    push @lost, 'y' x (4000 + @ARGV) if $words{leak};    # @leak
}

$| = 1;
print "ready\n";
my ($began, $served) = (time, 0);
until (select(my $input = "\1", undef, undef, 0.01)) {
    serve(), $served++ while $served < (time - $began) * 100;
}
